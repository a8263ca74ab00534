import { join } from 'node:path';
import { executorOf } from './executor.js';

/** Runs the projects' unit tests in one Vitest, and writes a report for each, which `npm test` adds up. */
export async function test(projects, { root }) {
  // Nx sets it, and the programs that tests start would inherit it.
  delete process.env.FORCE_COLOR;
  const { parseCLI, ReportersMap, startVitest } = await import('vitest/node');
  const startMs = performance.now();
  const { options } = parseCLI([
    'vitest',
    'run',
    '--project=unit',
    '--passWithNoTests',
    ...projects[0].options.args,
  ]);
  const filters = projects.map(({ folder }) => `${join(root, folder)}/`);
  const vitest = await startVitest('test', filters, { ...options, root, reporters: ['default'] });
  const errors = vitest.state.getUnhandledErrors();
  const shareMs = (performance.now() - startMs) / projects.length;

  const modulesOf = filters.map((filter) =>
    vitest.state.getTestModules().filter(({ moduleId }) => moduleId.startsWith(filter)),
  );
  const filesPassed = modulesOf.map((modules) => modules.every((module) => module.ok()));
  // An error outside any test, or a failure that no file accounts for, may be any project's.
  const allFailed = errors.length > 0 || (!!process.exitCode && filesPassed.every(Boolean));

  for (const [at, { name }] of projects.entries()) {
    const report = new ReportersMap.blob({ outputFile: `dist/test-reports/${name}.json` });
    report.onInit(vitest);
    // Merging adds up the reports' durations and errors.
    report.start -= shareMs;
    await report.onTestRunEnd(modulesOf[at], at === 0 ? errors : []);
  }
  return filesPassed.map((passed, at) => ({
    success: passed && !allFailed,
    terminalOutput: `${projects[at].name}: ${modulesOf[at].length} test files ${passed && !allFailed ? 'passed' : 'ran, and not all passed'}`,
  }));
}

export const { one, batch } = executorOf(test);
