"""SummaC-Conv (Laban et al. 2022) is a trained aggregation of sentence-level entailment."""
