"""An operation's winners as a C library, which needs neither Python nor this package."""
