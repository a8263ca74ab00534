import js from '@eslint/js';
import nx from '@nx/eslint-plugin';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import tseslint from 'typescript-eslint';
import { importsParser } from './scripts/imports-parser.js';

const frameworks = ['@nestjs/*', 'typeorm', 'pg', 'nats'];

/** Who may import whom. Applications are never importable, so services cannot reach each other. */
const depConstraints = [
  {
    sourceTag: 'layer:contracts',
    onlyDependOnLibsWithTags: [],
    allowedExternalImports: ['zod', 'fastest-levenshtein', 'vitest', 'fast-check'],
  },
  {
    sourceTag: 'layer:domain',
    onlyDependOnLibsWithTags: ['layer:contracts'],
    bannedExternalImports: [...frameworks, 'ws'],
  },
  {
    sourceTag: 'layer:portable',
    onlyDependOnLibsWithTags: ['layer:contracts', 'layer:domain', 'layer:portable'],
    bannedExternalImports: frameworks,
  },
  {
    sourceTag: 'layer:infrastructure',
    onlyDependOnLibsWithTags: ['layer:contracts', 'layer:domain', 'layer:portable', 'layer:infrastructure'],
  },
  {
    sourceTag: 'layer:service',
    onlyDependOnLibsWithTags: ['layer:contracts', 'layer:domain', 'layer:portable', 'layer:infrastructure'],
    bannedExternalImports: ['nats'],
  },
  { sourceTag: 'layer:testing', onlyDependOnLibsWithTags: ['*'] },
  { sourceTag: 'no-nats', bannedExternalImports: ['nats'] },
];

const boundaries = { depConstraints, checkDynamicDependenciesExceptions: ['.*'] };

/** The folders of the domain, lowest first. Each may import only from earlier rows. */
const domainLayers = [
  ['devices', 'admission'],
  ['fit'],
  ['packing', 'cluster'],
  ['scheduling'],
  ['scaling'],
  ['audit', 'replay', 'whatif'],
  ['testing'],
];

const inDomain = (folder) => `libs/domain/${folder}`;
const upwardImports = domainLayers.slice(0, -1).flatMap((folders, layer) => {
  const notBelow = domainLayers.slice(layer).flat();
  return folders.map((folder) => ({
    target: inDomain(folder),
    from: notBelow.filter((other) => other !== folder).map(inDomain),
    message: 'A folder of the domain imports only from lower layers.',
  }));
});

// The boundary rule reads Nx's cached project graph, and is skipped without one. Any run of Nx makes it.
export default defineConfig(
  { ignores: ['dist', '.nx', '.berth'] },
  js.configs.recommended,
  tseslint.configs.strict,
  {
    plugins: { '@nx': nx, 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts', '.tsx', '.js', '.mjs'],
      'import-x/parsers-next': [{ extensions: ['.ts', '.tsx'], parser: importsParser }],
      // Only relative imports are followed. The boundary rule refuses a cycle between projects.
      'import-x/resolver-next': [
        createNodeResolver({ extensionAlias: { '.js': ['.ts', '.tsx', '.js'] }, importsFields: [] }),
      ],
    },
    rules: {
      '@nx/enforce-module-boundaries': ['error', boundaries],
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-extraneous-class': ['error', { allowWithDecorator: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      eqeqeq: 'error',
    },
  },
  {
    // These run the services' logic in one process, so they may import each application's core.
    files: ['tools/simulation/**/*.ts', 'bench/**/*.ts'],
    rules: {
      '@nx/enforce-module-boundaries': [
        'error',
        { ...boundaries, allow: ['^(\\.\\./)+apps/([^/]+/core/index|worker/machine/web-socket)\\.js$'] },
      ],
    },
  },
  {
    // These try single statements, and break in between two, which no test of a whole gcs can.
    files: ['tests/{event-store,segments}.test.ts'],
    rules: {
      '@nx/enforce-module-boundaries': ['error', { ...boundaries, allow: ['^\\.\\./apps/gcs/storage/'] }],
    },
  },
  {
    files: ['*.config.js'],
    rules: { '@nx/enforce-module-boundaries': ['error', { ...boundaries, allow: ['^\\./scripts/'] }] },
  },
  {
    files: ['apps/*/core/**/*.ts'],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            { regex: '^(@nestjs/|#(service|bus|event-store)$)', message: 'A core uses only its ports.' },
          ],
        },
      ],
    },
  },
  {
    files: ['apps/cli/slurm/**/*.ts'],
    rules: {
      'no-restricted-imports': [
        'error',
        { patterns: [{ regex: '^#domain/', message: "Slurm's commands use only the public client." }] },
      ],
    },
  },
  {
    files: ['libs/domain/**/*.ts'],
    ignores: ['**/*.test.ts'],
    rules: {
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones: upwardImports }],
      'no-restricted-imports': [
        'error',
        { patterns: [{ group: ['node:*', '!node:crypto'], message: 'The domain does no I/O.' }] },
      ],
      'no-restricted-globals': [
        'error',
        'process',
        'performance',
        'setTimeout',
        'setInterval',
        'fetch',
        'crypto',
      ],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now', message: 'Take the time as input.' },
        { object: 'Math', property: 'random', message: 'Take randomness as input.' },
      ],
    },
  },
  {
    files: ['**/*.test.ts', '**/*.js', '**/*.mjs'],
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/explicit-function-return-type': 'off',
      '@typescript-eslint/no-non-null-assertion': 'off',
    },
  },
);
