"""Triage: why a trial failed, the fix, and the evidence. (`p2p.triage` is the function that runs it.)

`schedule` tells the loop when triage acts, and `steps` are what it then does. In each round the `runner`
takes a trial's `evaluation`, its `facts` and a `survey` of other rollouts. The `agent` or the rules make
`decisions` on which of the `causes` to probe, until a `counterfactual` training confirms one and its fix is
proposed. All of that is logged as `events`.
"""
