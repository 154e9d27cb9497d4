"""All that is particular to one loss, for each loss that is studied."""
