"""The page that tells whether to trust a batch's results. page.py puts it together.

It is made after the last output is complete, from the files alone and the curves of this run.
"""
