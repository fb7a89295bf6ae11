"""Collections as users list them: folders, spreadsheets and DataFrames."""
