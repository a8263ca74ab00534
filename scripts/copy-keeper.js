// The keeper is Perl, so the compiler leaves it behind. The worker finds it beside its own compiled files.
import { cpSync, statSync } from 'node:fs';

const source = new URL('../apps/worker/keeper', import.meta.url);
const target = new URL('../dist/apps/worker/keeper', import.meta.url);
const isFolderOrPerl = (path) => statSync(path).isDirectory() || /\.p[lm]$/.test(path);

cpSync(source, target, { recursive: true, filter: isFolderOrPerl });
