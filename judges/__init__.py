"""Criteria, and the judges that score a policy's episodes against them.

`criteria` says what was asked. `code_judge` checks it with the functions in `measures`, and `video_judge`
has a vision model watch. `verdict` decides from their reports whether the policy passes.
"""
