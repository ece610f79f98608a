// Takes our flags out of process.execArgv, from which forks and Workers would get them.
"use strict";

process.execArgv.splice(0, process.execArgv.indexOf(`--require=${__filename}`) + 1);
delete require.cache[__filename];
