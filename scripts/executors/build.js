import { rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { executorOf, problemsOfCommand, resultOf } from './executor.js';

// An import would first search its nine megabytes for the names that it exports.
const ts = createRequire(import.meta.url)('typescript');

/** Parses each file of declarations once for all projects, as `tsc -b` does. */
function sharingHost(options, declarations) {
  const host = ts.createCompilerHost(options);
  const parse = host.getSourceFile;
  host.jsDocParsingMode = ts.JSDocParsingMode.ParseForTypeErrors;
  host.getSourceFile = (file, ...rest) => {
    if (!/\.d\.[cm]?ts$/.test(file)) return parse(file, ...rest);
    if (!declarations.get(file)) declarations.set(file, parse(file, ...rest));
    return declarations.get(file);
  };
  return host;
}

function compile(folder, compilerOptions, declarations) {
  const config = ts.getParsedCommandLineOfConfigFile(join(folder, 'tsconfig.json'), compilerOptions, {
    ...ts.sys,
    onUnRecoverableConfigFileDiagnostic({ messageText }) {
      throw new Error(messageText);
    },
  });
  const host = sharingHost(config.options, declarations);
  const program = ts.createProgram({
    rootNames: config.fileNames,
    options: config.options,
    projectReferences: config.projectReferences,
    configFileParsingDiagnostics: ts.getConfigFileParsingDiagnostics(config),
    host,
  });
  const found = [...ts.getPreEmitDiagnostics(program), ...program.emit().diagnostics];
  return ts.sortAndDeduplicateDiagnostics(found).map((one) => ts.formatDiagnostic(one, host).trimEnd());
}

/** Empties each project's folder in `dist`, and compiles it. A project comes after those that it needs. */
export function build(projects, { root }) {
  const declarations = new Map();
  const failed = new Set();
  const problemsOf = ({ folder, needs, options }) => {
    const broken = needs.find((name) => failed.has(name));
    if (broken) return [`not built, because ${broken} was not`];
    rmSync(join(root, 'dist', folder), { recursive: true, force: true });
    return [
      ...problemsOfCommand(options, root),
      ...compile(join(root, folder), options.compilerOptions, declarations),
    ];
  };
  return projects.map((project) => {
    const result = resultOf(problemsOf(project));
    if (!result.success) failed.add(project.name);
    return result;
  });
}

export const { one, batch } = executorOf(build);
