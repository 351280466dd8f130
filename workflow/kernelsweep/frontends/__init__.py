"""Other people's formats as operations. A front end never checks or times.

It may import `tuning` and what lies below it.
"""
