"""Medical image segmentation and representation learning in JAX and Flax."""
