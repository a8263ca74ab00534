import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { executorOf, problemsOfCommand, resultOf } from './executor.js';

/** The native compiler needs a quarter of the time. The package `typescript` is the older one, which ESLint needs. */
const TSC = join(createRequire(import.meta.url).resolve('typescript-native/package.json'), '../bin/tsc');

function compile(folder, { compilerOptions = {} }, root) {
  const flags = Object.entries(compilerOptions).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const { status, error, stdout, stderr } = spawnSync(
    process.execPath,
    [TSC, '--project', folder, '--pretty', 'false', ...flags],
    { cwd: root, encoding: 'utf8', maxBuffer: Infinity },
  );
  return status === 0 ? [] : [error?.message ?? `${stdout}${stderr}`.trimEnd()];
}

/** Empties each project's folder in `dist`, and compiles it. A project comes after those that it needs. */
export function build(projects, { root }) {
  const failed = new Set();
  const problemsOf = ({ folder, needs, options }) => {
    const broken = needs.find((name) => failed.has(name));
    if (broken) return [`not built, because ${broken} was not`];
    rmSync(join(root, 'dist', folder), { recursive: true, force: true });
    return [...problemsOfCommand(options, root), ...compile(folder, options, root)];
  };
  return projects.map((project) => {
    const result = resultOf(problemsOf(project));
    if (!result.success) failed.add(project.name);
    return result;
  });
}

export const { one, batch } = executorOf(build);
