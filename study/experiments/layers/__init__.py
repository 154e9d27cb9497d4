"""Do the layers of torch.nn and Flax that share a name do the same?"""
