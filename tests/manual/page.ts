import { readFileSync } from 'node:fs';
import { REPOSITORY } from '#testing';

export interface CodeBlock {
  language: string;
  /** Less the indentation that it has in a list. */
  text: string;
  /** The file that the block shows, which a comment names on its first line, or on the line after `#!`. */
  file: string | undefined;
}

const FENCE = /^( *)```(\w*).*\n((?:.*\n)*?)\1```$/gm;
const FILE_NAME = /^(?:#!.*\n)?(?:#|\/\/) (\S*[./]\S*\w)\n/;

/** A Markdown file of the repository, read as GitHub renders it. */
export class Page {
  readonly blocks: CodeBlock[];
  /** The text outside the code blocks. */
  readonly prose: string;

  constructor(readonly path: string) {
    const source = readFileSync(REPOSITORY + path, 'utf8');
    this.prose = source.replace(FENCE, '');
    this.blocks = [...source.matchAll(FENCE)].map(([, indent, language = '', body = '']) => {
      const text = body.replace(new RegExp(`^${indent}`, 'gm'), '');
      return { language, text, file: language === 'sh' ? undefined : FILE_NAME.exec(text)?.[1] };
    });
  }

  /** The text of the file that the page shows under this name. */
  shown(file: string): string | undefined {
    return this.blocks.find((block) => block.file === file)?.text;
  }

  /** What may follow `#` in a link to this page. A repeated heading gets a number. */
  anchors(): string[] {
    const slugs = [...this.prose.matchAll(/^#+ (.*)/gm)].map(([, heading = '']) =>
      heading
        .replace(/\]\(.*?\)/g, '')
        .toLowerCase()
        .replace(/[^\p{L}\p{N} _-]/gu, '')
        .replaceAll(' ', '-'),
    );
    return slugs.map((slug, at) => {
      const earlier = slugs.slice(0, at).filter((other) => other === slug).length;
      return earlier === 0 ? slug : `${slug}-${earlier}`;
    });
  }
}

/** The targets of the links and images in a text, but for those that lead out of the repository. */
export function relativeLinks(prose: string): string[] {
  return [...prose.replace(/`[^`\n]*`/g, '').matchAll(/\]\(([^)\s]+)\)/g)]
    .map(([, target = '']) => target)
    .filter((target) => !/^[a-z]+:/.test(target));
}
