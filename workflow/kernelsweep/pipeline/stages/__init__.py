"""One module for each stage of the workflow. A job runs one stage and writes one file of rows."""
