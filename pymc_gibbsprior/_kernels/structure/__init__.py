"""What an ensemble is made of, and its prior: gates, rules, the forest and the urn."""
