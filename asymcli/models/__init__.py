"""What a fitted model computes, where it holds, and how it is saved.

It may import `core`, `maths`, `structure` and `system`, and never a pricer, pydantic or torch.
"""
