project:
  type: website

metadata-files: [sidebar.yml] # written by sidebar.py

website:
  title: rbm_nb
  page-navigation: true
  search: { location: sidebar, type: overlay }
  sidebar: { style: docked, collapse-level: 1 }
  page-footer: The labs are still pictures here. To run them, and the exercises, use `rbm-nb course`.

lang: en-GB
# CommonMark, as in JupyterLab. Pandoc's own Markdown differs on lists, tables, HTML and "@".
from: commonmark_x+autolink_bare_uris-smart-fancy_lists-definition_lists-subscript-superscript-emoji

format:
  html:
    theme:
      light: [cosmo, site.scss]
      dark: [darkly, site.scss, dark.scss]
    respect-user-color-scheme: true
    highlight-style: a11y
    html-math-method: mathml # needs no script and no network
    html-table-processing: none
    toc: true
    toc-depth: 3
    grid: { sidebar-width: 270px, body-width: 900px, margin-width: 200px, gutter-width: 1.2rem }
