// Programs pass process.execArgv on to a Worker, which refuses V8's flags. Ours are the first two.
if (process.execArgv[1] === `--require=${__filename}`) process.execArgv.splice(0, 2);
delete require.cache[__filename];
