#!/bin/sh
printf "%s\n" "Steaming milk" "Setting the grinder" "Remembering orders" > skills.txt
