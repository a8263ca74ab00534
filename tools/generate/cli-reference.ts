import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { ROOT, type Generated } from './generator.js';

/** An application cannot be imported, so the CLI describes itself in a process of its own. */
export function cliReference(): Generated[] {
  const text = execFileSync(process.execPath, [join(ROOT, 'dist/apps/cli/reference.js')], {
    encoding: 'utf8',
  });
  return [{ path: 'docs/reference.md', section: 'commands', text }];
}
