"""The platforms' schedulers. Each gives the steps that set a job up, and the engine takes them."""
