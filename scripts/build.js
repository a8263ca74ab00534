// With no arguments, builds and type-checks everything. With names of projects, builds them to be run.
import { buildAll, buildToRun } from './workspace.js';

const projects = process.argv.slice(2);
if (projects.length === 0) buildAll();
else buildToRun(projects);
