"""Operations on tables, each made of stages of tasks: join, gather, reduce, write and more."""
