"""The methods that adapt a pretrained network to unlabelled target devices."""
