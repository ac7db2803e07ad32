"""What convlstm, convgru, transformer and gan share."""
