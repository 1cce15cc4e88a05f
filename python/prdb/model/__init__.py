"""Models as users write them: functions, files and statements. Nothing here touches the database."""
