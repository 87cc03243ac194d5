"""Why a method loses accuracy: the bias and variance of its outputs and gradients."""
