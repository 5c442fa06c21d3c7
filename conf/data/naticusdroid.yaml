# NATICUSdroid, 86 permissions of real Android apps: downloaded once, or read from data.path
name: naticusdroid
