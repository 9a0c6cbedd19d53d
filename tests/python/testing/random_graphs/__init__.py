"""Seeded random ONNX graphs aimed at the rewrites and fusions, compared with ONNX Runtime's CPU provider.

A seed always gives the same graph for a target, so a change to the order of the random draws renames every graph.
"""
