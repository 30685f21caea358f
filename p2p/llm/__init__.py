"""The one place where p2p talks to a language or vision model.

`choice`, `settings`, `content`, `calls` and `errors` are quick to import. `client` and the modules behind it
load pydantic-ai and the providers' SDKs, which takes seconds: import it only once a model is needed.
"""
