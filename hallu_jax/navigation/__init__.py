"""Which words of a route instruction contradict the path?"""
