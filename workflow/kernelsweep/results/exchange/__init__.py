"""The files of other tools: Kernel Tuner caches, T4 results, T1 spaces, and winners for C."""
