"""The JSON API. A route that changes something calls the Python API, which confines any code."""
