"""The methods that fine-tune on unlabelled clips too."""
