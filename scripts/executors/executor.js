// ESLint and Vitest each take longer to start, and to read the libraries, than to check one project.
// So Nx hands an executor all the projects that its cache lacks as one batch, and caches the result of each.
import { spawnSync } from 'node:child_process';

/** Makes an executor from `work(projects, workspace)`, which gives `{ success, terminalOutput }` for each project. */
export function executorOf(work) {
  async function run(tasks, { root, projectsConfigurations: { projects } }) {
    const folders = Object.values(projects).map((project) => project.root);
    return work(
      tasks.map((task) => ({ ...task, folder: projects[task.name].root })),
      { root, folders },
    );
  }

  return {
    async *batch(graph, optionsOf, overrides, context) {
      const ids = dependenciesFirst(graph);
      const nameOf = (id) => graph.tasks[id].target.project;
      const tasks = ids.map((id) => ({
        name: nameOf(id),
        needs: graph.dependencies[id].map((dependency) => nameOf(dependency.id)),
        options: { ...optionsOf[id], args: overrides.__overrides_unparsed__ ?? [] },
      }));
      const results = await run(tasks, context);
      for (const [at, task] of ids.entries()) yield { task, result: results[at] };
    },

    async one(options, context) {
      const { overrides } = Object.values(context.taskGraph.tasks).find(
        ({ target }) => target.project === context.projectName && target.target === context.targetName,
      );
      const args = overrides.__overrides_unparsed__ ?? [];
      const [result] = await run(
        [{ name: context.projectName, needs: [], options: { ...options, args } }],
        context,
      );
      console.log(result.terminalOutput);
      return result;
    },
  };
}

function dependenciesFirst({ tasks, dependencies }) {
  const ordered = new Set();
  const visit = (id) => {
    if (ordered.has(id)) return;
    for (const dependency of dependencies[id]) visit(dependency.id);
    ordered.add(id);
  };
  Object.keys(tasks).forEach(visit);
  return [...ordered];
}

export const resultOf = (problems) => ({
  success: problems.length === 0,
  terminalOutput: problems.join('\n'),
});

/** The problems of a project's own `command`: all that it printed, if it failed. */
export function problemsOfCommand({ command }, root) {
  if (!command) return [];
  const { status, stdout, stderr } = spawnSync(command, { cwd: root, shell: true, encoding: 'utf8' });
  return status === 0 ? [] : [`"${command}" failed\n${stdout}${stderr}`];
}
