import { readdirSync, readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it } from 'vitest';
import { REPOSITORY, RunningCommand } from '#testing';

const run = (tool: string, args: string[], input?: string) =>
  new RunningCommand([`${REPOSITORY}node_modules/.bin/${tool}`, ...args], { cwd: REPOSITORY, input });

const folders = ['apps', 'libs', 'tools'].flatMap((parent) =>
  readdirSync(REPOSITORY + parent).map((name) => `${parent}/${name}`),
);

// Nx would pass over a folder that is no project, and nothing would check it.
it.each(folders)('%s is built, linted and tested', (folder) => {
  const { targets } = JSON.parse(readFileSync(`${REPOSITORY}${folder}/project.json`, 'utf8'));
  expect(Object.keys(targets)).toEqual(expect.arrayContaining(['build', 'lint', 'test']));
});

describe('lint refuses', () => {
  // The boundary rule reads the graph that this leaves behind.
  beforeAll(async () => {
    await run('nx', ['show', 'projects']).output();
  });

  it.each([
    ['another service', 'apps/gcs/main.ts', '../scheduler/core/index.js', '@nx/enforce-module-boundaries'],
    ['Nest in the CLI', 'apps/cli/main.ts', '#service', '@nx/enforce-module-boundaries'],
    ['Nest in a core', 'apps/gcs/core/gcs.ts', '@nestjs/common', 'no-restricted-imports'],
    ['a cycle', 'libs/runtime/clock.ts', './index.js', 'import-x/no-cycle'],
    ['a higher layer', 'libs/domain/cluster/index.ts', '../scaling/index.js', 'import-x/no-restricted-paths'],
  ])('an import of %s', async (_what, file, imported, rule) => {
    const source = `import * as imported from '${imported}';\nexport const used = imported;\n`;

    const { code, stdout } = await run('eslint', ['--stdin', '--stdin-filename', file], source).done;

    expect(stdout).toContain(rule);
    expect(code).toBe(1);
  });
});
