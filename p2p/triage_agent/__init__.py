"""Triage: why a trial failed, the fix, and the evidence. (`p2p.triage` is the function that runs it.)"""
