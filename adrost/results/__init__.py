"""Post-mission processing: merging, labelling, exports, reports and scores."""
