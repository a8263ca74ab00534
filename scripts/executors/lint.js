import { spawnSync } from 'node:child_process';
import { join, relative } from 'node:path';
import { executorOf, problemsOfCommand, resultOf } from './executor.js';

/** Both tools exit with 1 when they have listed problems. Any other failure is that of every project. */
function listing(tool, args, root) {
  const options = { cwd: root, encoding: 'utf8', maxBuffer: Infinity };
  const { status, error, stdout, stderr } = spawnSync(join(root, 'node_modules/.bin', tool), args, options);
  if (status === 0 || (status === 1 && stdout)) return stdout;
  throw new Error(`${tool} failed\n${error?.message ?? stderr}`);
}

/** Warnings count as problems too. */
function eslintProblems(chosen, others, root) {
  const ignored = others.flatMap((folder) => ['--ignore-pattern', `${folder}/`]);
  return JSON.parse(listing('eslint', ['--format=json', ...chosen, ...ignored], root)).flatMap(
    ({ filePath, messages }) => {
      const file = relative(root, filePath);
      return messages.map(({ line, column, message, ruleId }) => ({
        file,
        text: `${file}:${line}:${column}: ${message} (${ruleId ?? 'eslint'})`,
      }));
    },
  );
}

function prettierProblems(chosen, others, root) {
  const ignored = others.map((folder) => `!${folder}/**`);
  return listing('prettier', ['--list-different', ...chosen, ...ignored], root)
    .split('\n')
    .filter(Boolean)
    .map((file) => ({ file, text: `${file}: is not formatted; run \`npm run format\`` }));
}

/** Runs ESLint and Prettier once for all. The root's project has the files that no other has. */
export function lint(projects, { root, folders }) {
  const chosen = projects.map(({ folder }) => folder);
  const others = folders.filter((folder) => folder !== '.' && !chosen.includes(folder));
  const problems = [...eslintProblems(chosen, others, root), ...prettierProblems(chosen, others, root)];
  const ownerOf = (file) => chosen.find((folder) => file.startsWith(`${folder}/`)) ?? '.';
  return projects.map(({ folder, options }) =>
    resultOf([
      ...problems.filter(({ file }) => ownerOf(file) === folder).map(({ text }) => text),
      ...problemsOfCommand(options, root),
    ]),
  );
}

export const { one, batch } = executorOf(lint);
