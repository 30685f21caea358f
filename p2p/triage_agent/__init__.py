"""Triage: why a trial failed, the fix, and the evidence. (`p2p.triage` is the function that runs it.)

`schedule` tells the loop when triage acts, and `steps` are what it then does. In each round the `runner`
takes a trial's `evaluation` and `facts`, and asks the `agent` or the rules for `decisions`, until one of the
`probes` confirms a cause and its fix is proposed. All of that is logged as `events`.
"""
