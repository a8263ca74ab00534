import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { beforeAll, describe, expect, it } from 'vitest';
import { REPOSITORY, RunningCommand } from '#testing';
import { ownSandbox } from './use-cluster.js';

const NX = `${REPOSITORY}node_modules/.bin/nx`;

const folders = ['apps', 'libs', 'tools'].flatMap((parent) =>
  readdirSync(REPOSITORY + parent).map((name) => `${parent}/${name}`),
);

// Nx would pass over a folder that is no project, and nothing would check it.
it.each(folders)('%s is built, linted and tested', (folder) => {
  const { targets } = JSON.parse(readFileSync(`${REPOSITORY}${folder}/project.json`, 'utf8'));
  expect(Object.keys(targets)).toEqual(expect.arrayContaining(['build', 'lint', 'test']));
});

describe('lint refuses', () => {
  const cases = [
    ['another service', 'apps/gcs/main.ts', '../scheduler/core/index.js', '@nx/enforce-module-boundaries'],
    ['Nest in the CLI', 'apps/cli/main.ts', '#service', '@nx/enforce-module-boundaries'],
    ['Nest in a core', 'apps/gcs/core/gcs.ts', '@nestjs/common', 'no-restricted-imports'],
    ['a cycle', 'libs/runtime/clock.ts', './index.js', 'import-x/no-cycle'],
    ['a higher layer', 'libs/domain/cluster/index.ts', '../scaling/index.js', 'import-x/no-restricted-paths'],
  ];
  const lintEach = `
    import { ESLint } from 'eslint';
    const eslint = new ESLint();
    const errors = {};
    for (const [what, filePath, imported] of ${JSON.stringify(cases)}) {
      const source = 'import * as imported from "' + imported + '"; export const used = imported;';
      const [{ messages }] = await eslint.lintText(source, { filePath });
      errors[what] = messages.filter(({ severity }) => severity === 2).map(({ ruleId }) => ruleId);
    }
    console.log(JSON.stringify(errors));`;
  let errors: Record<string, string[]>;

  beforeAll(async () => {
    const run = (...argv: [string, ...string[]]) => new RunningCommand(argv, { cwd: REPOSITORY }).output();
    // The boundary rule reads the graph that this leaves behind.
    await run(NX, 'show', 'projects');
    errors = JSON.parse(await run(process.execPath, '--input-type=module', '--eval', lintEach));
  });

  it.each(cases)('an import of %s', (what, _file, _imported, rule) => {
    expect(errors[what]).toContain(rule);
  });
});

// The executors check many projects in one process, and must tell which of them has a fault.
it('fails the targets of a faulty project, and no others', async () => {
  const box = ownSandbox();
  const project = (name: string, source: string, expected: number) => ({
    [`${name}/project.json`]: `{ "name": "${name}", "targets": { "build": {}, "lint": {}, "test": {} } }\n`,
    [`${name}/tsconfig.json`]: '{ "files": ["index.ts"], "compilerOptions": { "lib": ["es2015"] } }\n',
    [`${name}/index.ts`]: source,
    [`${name}/sum.test.js`]: `it("adds", () => expect(1 + 1).toBe(${expected}));\n`,
  });
  const { targetDefaults } = JSON.parse(readFileSync(`${REPOSITORY}nx.json`, 'utf8'));
  const executors = Object.keys(targetDefaults).map((name) => [
    name,
    { executor: targetDefaults[name].executor },
  ]);
  const files = {
    'package.json': '{ "type": "module" }',
    'nx.json': JSON.stringify({
      useDaemonProcess: false,
      analytics: false,
      neverConnectToCloud: true,
      targetDefaults: Object.fromEntries(executors),
    }),
    '.prettierignore': 'index.js',
    'eslint.config.js': 'export default [{ rules: { "no-debugger": "warn" } }];',
    'vitest.config.js': 'export default { test: { name: "unit", globals: true, isolate: false } };',
    ...project('sound', 'export const one = 1;\n', 2),
    ...project('faulty', 'export const one: string = 1;\n', 3),
    'faulty/stop.js': 'debugger;\n',
    'faulty/untidy.json': '{  }',
  };
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(dirname(box.at(file)), { recursive: true });
    writeFileSync(box.at(file), text);
  }
  cpSync(`${REPOSITORY}scripts/executors`, box.at('scripts/executors'), { recursive: true });
  symlinkSync(`${REPOSITORY}node_modules`, box.at('node_modules'));
  // This test may itself be a task of Nx.
  const env = Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => name.startsWith('NX_'))
      .map((name) => [name, undefined]),
  );

  const { code, stdout, stderr } = await new RunningCommand([NX, 'run-many', '--targets=build,lint,test'], {
    cwd: box.dir,
    env,
  }).done;

  const output = stripVTControlCharacters(stdout + stderr);
  const failed = output.split('Failed tasks:')[1]?.match(/(?<=^- )\w+:\w+/gm);
  expect(failed?.sort(), output).toEqual(['faulty:build', 'faulty:lint', 'faulty:test']);
  for (const cause of ['TS2322', 'no-debugger', 'untidy.json', 'expected 2 to be 3'])
    expect(output).toContain(cause);
  expect(code).toBe(1);
});
