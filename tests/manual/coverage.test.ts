import { readdirSync, readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { REPOSITORY } from '#testing';
import { Page, relativeLinks } from './page.js';

const [, manual = ''] = new Page('README.md').prose.split('\n## Manual\n');
/** The README's table has the three paths. The reference pages come after it. */
const guides = relativeLinks(manual.match(/^\|.*/gm)?.join('\n') ?? '');

it('lists every page in the README', () => {
  const pages = readdirSync(`${REPOSITORY}docs`).filter((name) => name.endsWith('.md'));

  expect(pages.filter((name) => !relativeLinks(manual).includes(`docs/${name}`))).toEqual([]);
});

it('has a test that follows the README, and each guide that has code', () => {
  const followed = readdirSync(`${REPOSITORY}tests`, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.test.ts'))
    .flatMap((name) => [
      ...readFileSync(`${REPOSITORY}tests/${name}`, 'utf8').matchAll(/\bfollow\(\s*'([^']+)'/g),
    ])
    .map(([, path]) => path);
  const withCode = ['README.md', ...guides].filter(
    (path) => path.endsWith('.md') && new Page(path).blocks.some(({ language }) => language !== 'text'),
  );

  expect(withCode).toContain('docs/jobs.md');
  expect(withCode.filter((path) => !followed.includes(path))).toEqual([]);
});
