def bytes_moved(n):
    return 16 * n
