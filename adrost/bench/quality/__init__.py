"""`adrost bench quality`: label quality on labelled missions, against targets and against rostpy."""
