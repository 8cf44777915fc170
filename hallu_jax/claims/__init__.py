"""Is a claim supported by its context?"""
