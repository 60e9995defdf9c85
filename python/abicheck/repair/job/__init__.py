"""`repair -- COMMAND`: a search for the change of packages after which the user's job runs."""
