"""One module for each feature, with its request bodies, its JSON routes (`api`) and its `pages`.

Pages only read. A change goes through a JSON route to the Python API, which confines any code.
"""
