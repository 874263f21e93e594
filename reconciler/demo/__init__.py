"""`reconciler demo`: one operator on a local control plane, with one worker and then with many.

`websites.py` is that operator, and `show.py` leads through the demo. It may import the public
API, `typed`, `local`, `process` and `testing`. Only the command line imports it.
"""
