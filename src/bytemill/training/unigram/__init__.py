"""The trainer of Unigram (Kudo, 2018), which starts from too many tokens and removes the least useful."""
