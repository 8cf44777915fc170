"""Holds the classifier and the saliency model of Maharaj et al. (2023), with their tasks and analyses."""
