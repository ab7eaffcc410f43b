/* A panic aborts, so nothing reads these, and they are an eighth of the binary. */
SECTIONS { /DISCARD/ : { *(.eh_frame) *(.gcc_except_table*) } } INSERT AFTER .text;
