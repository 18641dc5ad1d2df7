"""The five benchmarks, in their official layouts, and where to get them."""
